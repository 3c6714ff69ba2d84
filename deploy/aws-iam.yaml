# A CloudFormation template of the permissions that aws.yaml needs. See docs/clusters.md.
AWSTemplateFormatVersion: "2010-09-09"
Description: Permissions for cadsearch's Ray cluster

Parameters:
  Subnet:
    Type: AWS::EC2::Subnet::Id
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup::Id

Resources:
  # The head cannot pass a role, so workers have none.
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ec2.amazonaws.com}
            Action: [sts:AssumeRole]
      ManagedPolicyArns: [Ref: NodesPolicy]

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: cadsearch-head
      Roles: [Ref: HeadRole]

  NodesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      ManagedPolicyName: cadsearch-nodes
      Description: Start, tag and end the instances of the cluster cadsearch, and no others
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ec2:DescribeInstances, ec2:DescribeInstanceTypes]
            Resource: ["*"]  # EC2 cannot narrow a listing
          - Effect: Allow
            Action: [ec2:RunInstances]
            Resource: [Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*"]
            Condition:
              StringEquals: {aws:RequestTag/ray-cluster-name: cadsearch}
          - Effect: Allow  # what an instance is made from
            Action: [ec2:RunInstances]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/${Subnet}
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/${SecurityGroup}
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:key-pair/ray-autoscaler_*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
          - Effect: Allow
            Action: [ec2:CreateTags]
            Resource: [Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*"]
            Condition:
              StringEquals: {ec2:CreateAction: RunInstances}
          - Effect: Allow
            Action: [ec2:CreateTags, ec2:TerminateInstances]
            Resource: [Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*"]
            Condition:
              StringEquals: {aws:ResourceTag/ray-cluster-name: cadsearch}

  LaunchPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      ManagedPolicyName: cadsearch-launch
      Description: What ray up needs besides cadsearch-nodes
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ec2:DescribeKeyPairs, ec2:DescribeSecurityGroups, ec2:DescribeSubnets]
            Resource: ["*"]
          - Effect: Allow
            Action: [ec2:CreateKeyPair]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:ec2:${AWS::Region}:*:key-pair/ray-autoscaler_*
          - Effect: Allow
            Action: [iam:PassRole]
            Resource: [Fn::GetAtt: [HeadRole, Arn]]
            Condition:
              StringEquals: {iam:PassedToService: ec2.amazonaws.com}
